package view

import (
	"headrace/internal/catalog/dataset"
	"headrace/internal/order"
)

// InEpoch returns the view whose positions hold an epoch's samples, for a reader that chooses positions itself.
// Only a balanced or weighted view has other samples in each epoch.
func InEpoch(d *dataset.Dataset, epoch int64) *dataset.Dataset {
	if d.Draw == nil || epoch == 0 {
		return d
	}
	drawn := (&order.Plan{Draw: d.Draw}).Drawn(order.Position{Epoch: epoch})
	ids := drawnEpoch{d.Samples, func() *order.Drawn { return drawn }}
	return d.Select("", ids, func() dataset.List { return sorted(ids, d.Stored()) })
}
