package main

import (
	"errors"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/memory"
)

// usableShare leaves room for whatever else runs beside the node.
const usableShare = 0.8

// memoryBudget divides --memory-limit, or by default a share of the container's or the machine's memory.
func (o *options) memoryBudget() (*memory.Budget, error) {
	limit := int64(o.MemoryLimit)
	if limit == 0 {
		available, _ := memlimit.FromSystem()
		allowed, err := memlimit.FromCgroup()
		if err == nil && (available == 0 || allowed < available) {
			available = allowed
		}
		limit = int64(usableShare * float64(available))
	}
	if limit == 0 {
		return nil, errors.New("the size of this machine's memory is not known; give --memory-limit")
	}
	return memory.NewBudget(limit, int64(o.IDMemory))
}

func registerMemoryMetrics(budget *memory.Budget, registry prometheus.Registerer) {
	register := func(name, help string, labels prometheus.Labels, value func() int64) {
		opts := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}
		promauto.With(registry).NewGaugeFunc(opts, func() float64 { return float64(value()) })
	}
	register("rung_memory_limit_bytes", "The node's memory limit.", nil, budget.Limit)
	register("rung_memory_used_bytes", "What the Go runtime has in use.", nil, memoryUsed)
	register("rung_memory_stored_limit_bytes", "The part of the limit that boards may take.", nil, budget.StoredLimit)
	register("rung_memory_stored_bytes", "What boards take of that.", nil, budget.Stored)
	for _, pool := range budget.Pools() {
		labels := prometheus.Labels{"pool": pool.Name()}
		register("rung_memory_pool_bytes", "What each kind of work under way holds.", labels, pool.Used)
	}
}

// memoryUsed leaves out what is free to be used again, though it may still be resident.
func memoryUsed() int64 {
	free := gauge("/memory/classes/heap/released:bytes") + gauge("/memory/classes/heap/free:bytes")
	return gauge("/memory/classes/total:bytes") - free
}
