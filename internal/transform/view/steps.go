// Package view changes which samples a dataset has.
package view

import "headrace/internal/catalog/dataset"

// Steps are the views that are made from arrays, by the kind that a recipe names.
var Steps = map[string]dataset.Step{
	"select": step(selectIDs), "keep": step(Keep), "by_class": step(Balance), "by_weight": step(Weight),
}
