package games

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

// fillRate is a rate of events, in a second, that any machine reaches. It sets how far ahead the boards end.
const fillRate = 20_000

type closingCommand struct {
	Boards  uint32 `default:"100000"`
	Members uint32 `default:"10" help:"Members of each board."`
}

// Run carries the command out.
func (cmd *closingCommand) Run(ctx context.Context, c *load.Settings) error {
	boards := max(int(cmd.Boards), 1)
	members := max(int(cmd.Members), 1)
	n, err := startNode(ctx, c, nil)
	if err != nil {
		return err
	}
	defer n.Close()
	const period = 24 * time.Hour
	end := time.Now().Add(time.Duration(10+boards*members/fillRate) * time.Second).Truncate(time.Second)
	reset := client.Reset{Every: "24h", Start: end.Add(-period).Format(time.RFC3339), Grace: "0s"}
	if _, _, err := n.client.Templates().Define(ctx, client.Board{Name: "guild-", Reset: reset}); err != nil {
		return err
	}
	err = n.fill(ctx, boards*members, func(i int) client.Event {
		return client.Event{Board: guildName(i / members), Member: memberID(i), Set: scoreOf(i)}
	})
	if err != nil {
		return err
	}
	if time.Until(end) < time.Second {
		return errors.New("the boards ended before they were full")
	}
	if err := load.Sleep(ctx, time.Until(end)); err != nil {
		return err
	}
	cpuBefore, residentBefore := n.Usage()
	report := load.NewTable("all are", "after", "CPU", "for a board", "resident", "peak")
	report.Add("open", "", "", "", fmt.Sprint(residentBefore>>20, " MiB"), "")
	for _, stage := range []struct {
		name    string
		reached func(client.Period) bool
	}{
		{"final", func(p client.Period) bool { return p.State == "final" && p.Total == members }},
		{"stored", func(p client.Period) bool { return p.Stored }},
	} {
		load.Status("waiting until they are %s", stage.name)
		// Asking about every board would cost more than closing it does.
		for board := 0; board < boards; board += max(boards/500, 1) {
			if err := awaitPeriod(ctx, n, guildName(board), stage.reached); err != nil {
				return err
			}
		}
		cpu, resident := n.Usage()
		cpu -= cpuBefore
		peak, _ := n.Processes[0].PeakResident()
		report.Add(stage.name, fmt.Sprintf("%.1f s", time.Since(end).Seconds()), fmt.Sprintf("%.1f s", cpu.Seconds()),
			load.Millis(cpu/time.Duration(boards)), fmt.Sprint(resident>>20, " MiB"), fmt.Sprint(peak>>20, " MiB"))
	}
	return report.Print()
}

type idleCommand struct {
	Boards uint32 `default:"200" help:"Boards with periods of one second."`
}

// Run carries the command out.
func (cmd *idleCommand) Run(ctx context.Context, c *load.Settings) error {
	n, err := startNode(ctx, c, &client.Board{Reset: client.Reset{Every: "manual", Grace: "0s"}})
	if err != nil {
		return err
	}
	defer n.Close()
	var period int
	closes, err := compare(ctx, alone(n, func(ctx context.Context, _ *caller) error {
		period++
		_, err := n.client.ClosePeriod(ctx, n.board, strconv.Itoa(period))
		return err
	}))
	if err != nil {
		return err
	}
	fmt.Printf("a manual close: %s\n", closes[0])

	reset := client.Reset{Every: "1s", Grace: "0s"}
	if _, _, err := n.client.Templates().Define(ctx, client.Board{Name: "guild-", Reset: reset}); err != nil {
		return err
	}
	err = n.fill(ctx, int(cmd.Boards), func(i int) client.Event {
		return client.Event{Board: guildName(i), Member: memberID(i), Set: "1"}
	})
	if err := errors.Join(err, load.Sleep(ctx, 5*time.Second)); err != nil {
		return err
	}
	const watched = 20 * time.Second
	cpuBefore, _ := n.Usage()
	bytesBefore, errBefore := n.Rung().Metric(ctx, "rung_journal_appended_bytes_total")
	err = load.Sleep(ctx, watched)
	cpuAfter, _ := n.Usage()
	bytesAfter, errAfter := n.Rung().Metric(ctx, "rung_journal_appended_bytes_total")
	if err := errors.Join(err, errBefore, errAfter); err != nil {
		return err
	}
	fmt.Printf("%d idle boards: %.1f%% of a core, and %.1f KiB/s of journal\n", cmd.Boards,
		100*(cpuAfter-cpuBefore).Seconds()/watched.Seconds(), (bytesAfter-bytesBefore)/1024/watched.Seconds())
	return nil
}
