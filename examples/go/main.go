// This program defines a board, sends scores and reads them back, with a client that is generated from /openapi.json.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"

	"example/rung"
)

//go:generate go tool oapi-codegen -package rung -generate types,client -o rung/rung.go $RUNG_URL/openapi.json

const board = "go"

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func addKey(_ context.Context, request *http.Request) error {
	if key := os.Getenv("RUNG_KEY"); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	return nil
}

func run(ctx context.Context) error {
	url := cmp.Or(os.Getenv("RUNG_URL"), "http://127.0.0.1:7700")
	client, err := rung.NewClientWithResponses(url, rung.WithRequestEditorFn(addKey))
	if err != nil {
		return err
	}

	rules := rung.Definition{Guard: &rung.Guard{Max: new(json.Number("100"))}}
	defined, err := client.PutBoardWithResponse(ctx, board, nil, rules)
	if err != nil {
		return err
	}
	if refusal := defined.ApplicationproblemJSONDefault; refusal != nil {
		return fmt.Errorf("cannot define the board: %s", refusal.Detail)
	}

	event := rung.Event{Member: "ana", Add: 5, Id: new("match-1")}
	written, err := client.WriteScoresWithResponse(ctx, board, &rung.WriteScoresParams{Rank: new(true)}, event)
	if err != nil {
		return err
	}
	if written.JSON200 == nil {
		return fmt.Errorf("the score was refused: %s", written.Body)
	}
	fmt.Printf("ana has %s at rank %d\n", *written.JSON200.Score, *written.JSON200.Rank)

	events := []rung.Event{{Member: "bo", Best: 7.5}, {Member: "cy", Set: 1000}}
	batch, err := client.WriteBatchWithResponse(ctx, board, nil, events)
	if err != nil {
		return err
	}
	answer := cmp.Or(batch.JSON200, batch.JSON207)
	if answer == nil {
		return fmt.Errorf("the batch was refused: %s", batch.Body)
	}
	for _, result := range answer.Results {
		if result.Code != nil && *result.Code == rung.OutOfBounds {
			fmt.Println(result.Member, "was", result.Outcome)
		}
	}

	top, err := client.GetTopWithResponse(ctx, board, nil)
	if err != nil {
		return err
	}
	if top.JSON200 == nil {
		return fmt.Errorf("cannot read the top: %s", top.Body)
	}
	for _, entry := range top.JSON200.Entries {
		fmt.Println(entry.Rank, entry.Member, entry.Score)
	}

	missing, err := client.GetMemberWithResponse(ctx, board, "di", nil)
	if err != nil {
		return err
	}
	if refusal := missing.ApplicationproblemJSONDefault; refusal != nil && refusal.Code == rung.MemberNotFound {
		fmt.Println("di is not ranked")
	}
	return nil
}
