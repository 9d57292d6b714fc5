package wire

import (
	"fmt"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

// CatalogRequestOf returns a request as it is sent to the catalog's owner.
func CatalogRequestOf(request catalog.Request) *CatalogRequest {
	sent := new(CatalogRequest)
	switch r := request.(type) {
	case catalog.Define:
		sent.Request = &CatalogRequest_Define{Define: stored.DefinitionOf(r.Rules)}
		sent.IfMatch = r.IfMatch
		sent.IfNoneMatch = r.IfNoneMatch
		sent.PassedTrial = r.PassedTrial
	case catalog.SetTrial:
		sent.Request = &CatalogRequest_SetTrial{SetTrial: r.Name}
		sent.Trial = stored.TrialOf(r.Trial)
	case catalog.Rename:
		sent.Request = &CatalogRequest_Rename{Rename: &Rename{Name: r.Name, To: r.To}}
	case catalog.DefineTemplate:
		sent.Request = &CatalogRequest_DefineTemplate{DefineTemplate: stored.DefinitionOf(r.Rules)}
		sent.IfMatch = r.IfMatch
		sent.IfNoneMatch = r.IfNoneMatch
	case catalog.DeleteTemplate:
		sent.Request = &CatalogRequest_DeleteTemplate{DeleteTemplate: r.Prefix}
	case catalog.TakeSeats:
		seats := &stored.Seats{Board: r.Board, Period: r.Period, Tier: uint32(r.Tier), Taken: uint64(r.Count)}
		sent.Request = &CatalogRequest_TakeSeats{TakeSeats: seats}
	case catalog.Ensure:
		sent.Request = &CatalogRequest_Ensure{Ensure: r.Name}
		sent.OnlyByTemplate = r.OnlyByTemplate
	case catalog.Delete:
		sent.Request = &CatalogRequest_Delete{Delete: stored.NameOf(r.Kind, r.Name)}
		sent.Keep = r.Keep
	case catalog.Undelete:
		sent.Request = &CatalogRequest_Undelete{Undelete: &Rename{Name: r.Name, To: r.As}}
	case catalog.Purge:
		sent.Request = &CatalogRequest_Purge{Purge: r.Board}
	case catalog.Stage:
		sent.Request = &CatalogRequest_Stage{Stage: &Staging{Board: stored.DefinitionOf(r.Board), Changes: r.Changes}}
	case catalog.Publish:
		sent.Request = &CatalogRequest_Publish{Publish: r.Board}
	case catalog.EndReview:
		sent.Request = &CatalogRequest_Finalize{Finalize: &Close{Name: r.Name, Period: r.Period}}
	case catalog.Rule:
		sent.Request = &CatalogRequest_Rule{Rule: stored.RulingOf(r.Ruling)}
		sent.Origin = r.Origin
	case catalog.Amend:
		sent.Request = &CatalogRequest_Amend{Amend: stored.AmendmentOf(r.Amendment)}
	case catalog.Recompute:
		sent.Request = &CatalogRequest_Recompute{Recompute: r.Name}
	case catalog.EndRecomputation:
		end := &RecomputationEnd{Board: r.Board, Version: r.Version, Fault: r.Fault}
		sent.Request = &CatalogRequest_EndRecomputation{EndRecomputation: end}
	case catalog.Adopt:
		sent.Request = &CatalogRequest_Adopt{Adopt: stored.DefinitionOf(r.Board)}
		sent.Origin = r.Origin
	case catalog.AdoptTombstone:
		sent.Request = &CatalogRequest_Tombstone{Tombstone: stored.TombstoneOf(r.Tombstone)}
		sent.Origin = r.Origin
	case catalog.ClosePeriod:
		sent.Request = &CatalogRequest_Close{Close: &Close{Name: r.Name, Period: r.Period, Without: r.Without}}
	case catalog.Replace:
		sent.Request = &CatalogRequest_Replace{Replace: &Replace{Name: r.Name, With: r.With}}
	case catalog.UpdatePeriods:
		update := &stored.PeriodUpdate{Status: stored.PeriodStatusOf(r.Status), Finals: stored.FinalPeriodsOf(r.Finals)}
		sent.Request = &CatalogRequest_UpdatePeriods{UpdatePeriods: update}
	case catalog.SaveReport:
		sent.Request = &CatalogRequest_Report{Report: stored.VerifyReportOf(r.Report)}
	case catalog.ReopenPeriods:
		sent.Request = &CatalogRequest_Reopen{Reopen: r.Board}
	default:
		panic(fmt.Sprintf("wire: a catalog request of type %T has no wire form", request))
	}
	return sent
}

// Domain undoes CatalogRequestOf. It returns nil for a request that only a later release knows, which the
// catalog then refuses.
func (r *CatalogRequest) Domain() catalog.Request {
	switch sent := r.Request.(type) {
	case *CatalogRequest_Define:
		return catalog.Define{
			Rules: sent.Define.Domain(), IfMatch: r.IfMatch, IfNoneMatch: r.IfNoneMatch, PassedTrial: r.PassedTrial,
		}
	case *CatalogRequest_SetTrial:
		return catalog.SetTrial{Name: sent.SetTrial, Trial: r.Trial.Domain()}
	case *CatalogRequest_Rename:
		return catalog.Rename{Name: sent.Rename.Name, To: sent.Rename.To}
	case *CatalogRequest_DefineTemplate:
		return catalog.DefineTemplate{
			Rules: sent.DefineTemplate.Domain(), IfMatch: r.IfMatch, IfNoneMatch: r.IfNoneMatch,
		}
	case *CatalogRequest_DeleteTemplate:
		return catalog.DeleteTemplate{Prefix: sent.DeleteTemplate}
	case *CatalogRequest_TakeSeats:
		seats := sent.TakeSeats
		return catalog.TakeSeats{
			Board:  seats.Board,
			Period: seats.Period,
			Tier:   int(seats.Tier),
			Count:  int(seats.Taken),
		}
	case *CatalogRequest_Ensure:
		return catalog.Ensure{Name: sent.Ensure, OnlyByTemplate: r.OnlyByTemplate}
	case *CatalogRequest_Delete:
		kind, name := stored.ParseName(sent.Delete)
		return catalog.Delete{Kind: kind, Name: name, Keep: r.Keep}
	case *CatalogRequest_Undelete:
		return catalog.Undelete{Name: sent.Undelete.Name, As: sent.Undelete.To}
	case *CatalogRequest_Purge:
		return catalog.Purge{Board: sent.Purge}
	case *CatalogRequest_Stage:
		return catalog.Stage{Board: sent.Stage.Board.Domain(), Changes: sent.Stage.Changes}
	case *CatalogRequest_Publish:
		return catalog.Publish{Board: sent.Publish}
	case *CatalogRequest_Finalize:
		return catalog.EndReview{Name: sent.Finalize.Name, Period: sent.Finalize.Period}
	case *CatalogRequest_Rule:
		return catalog.Rule{Ruling: sent.Rule.Domain(), Origin: r.Origin}
	case *CatalogRequest_Amend:
		return catalog.Amend{Amendment: sent.Amend.Domain()}
	case *CatalogRequest_Recompute:
		return catalog.Recompute{Name: sent.Recompute}
	case *CatalogRequest_EndRecomputation:
		end := sent.EndRecomputation
		return catalog.EndRecomputation{Board: end.Board, Version: end.Version, Fault: end.Fault}
	case *CatalogRequest_Adopt:
		return catalog.Adopt{Board: sent.Adopt.Domain(), Origin: r.Origin}
	case *CatalogRequest_Tombstone:
		return catalog.AdoptTombstone{Tombstone: sent.Tombstone.Domain(), Origin: r.Origin}
	case *CatalogRequest_Close:
		return catalog.ClosePeriod{Name: sent.Close.Name, Period: sent.Close.Period, Without: sent.Close.Without}
	case *CatalogRequest_Replace:
		return catalog.Replace{Name: sent.Replace.Name, With: sent.Replace.With}
	case *CatalogRequest_UpdatePeriods:
		update := sent.UpdatePeriods
		return catalog.UpdatePeriods{Status: update.Status.Domain(), Finals: stored.DomainFinalPeriods(update.Finals)}
	case *CatalogRequest_Report:
		return catalog.SaveReport{Report: sent.Report.Domain()}
	case *CatalogRequest_Reopen:
		return catalog.ReopenPeriods{Board: sent.Reopen}
	}
	return nil
}

// CatalogResultOf returns a result as the catalog's owner sends it.
func CatalogResultOf(r catalog.Result) *CatalogResult {
	return &CatalogResult{
		Definition: stored.DefinitionOf(r.Definition), Created: r.Created, Refusal: stored.RefusalOf(r.Err),
		FirstSeat: uint64(r.FirstSeat),
	}
}

// Domain undoes CatalogResultOf.
func (r *CatalogResult) Domain() catalog.Result {
	return catalog.Result{
		Definition: r.Definition.Domain(), Created: r.Created, Err: r.Refusal.Err(), FirstSeat: int(r.FirstSeat),
	}
}
