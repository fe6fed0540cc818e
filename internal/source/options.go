package source

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"headrace/internal/store"
	"headrace/internal/store/hf"
)

// These options mean the same to every store, and send nothing anywhere.
var sharedOptions = []string{"ca_bundle", "anonymous"}

func kindsOf(addresses, others []string) (used []*store.Kind) {
	for _, address := range slices.Concat(addresses, others) {
		kind := kindOf(hf.FromURL(address))
		if isDVC(address) {
			kind = &dvcKind
		}
		if kind != nil && !slices.Contains(used, kind) {
			used = append(used, kind)
		}
	}
	return used
}

// schemesOf returns an address, with no path and no secret, for each kind of store that these use.
func schemesOf(addresses []string) (schemes []string) {
	for _, kind := range kindsOf(addresses, nil) {
		if kind == &dvcKind {
			schemes = append(schemes, dvcAddress)
		} else {
			schemes = append(schemes, kind.Schemes[0]+"://")
		}
	}
	return schemes
}

// takersOf spells a bare option with the prefix of each of these kinds that takes it.
func takersOf(key string, among []*store.Kind) (takers []string) {
	for _, kind := range kinds {
		name, prefixed := kind.Options.Name(key)
		if name != "" && !prefixed && slices.Contains(among, kind) && !slices.Contains(sharedOptions, name) {
			takers = append(takers, kind.Options.Prefixes[0]+strings.ToLower(key))
		}
	}
	return takers
}

// checkOptions refuses an option that no store knows, and one that two of the used stores would both take.
func checkOptions(options map[string]string, used []*store.Kind) error {
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if !slices.ContainsFunc(kinds, func(kind *store.Kind) bool { name, _ := kind.Options.Name(key); return name != "" }) {
			return fmt.Errorf("unknown storage option %q: the options are %s", key, optionNames(used))
		}
		takers := takersOf(key, used)
		if len(takers) == 1 && slices.Contains(used, &dvcKind) {
			takers = takersOf(key, slices.Concat(used, dvcRemotes))
		}
		if len(takers) > 1 && options[key] != "" {
			return fmt.Errorf("the storage option %q could be meant for several of the stores: call it %s", key, strings.Join(takers, " or "))
		}
	}
	return nil
}

// optionNames lists the options of the used stores or, if those have none, of all.
func optionNames(used []*store.Kind) string {
	var names []string
	if slices.Contains(used, &dvcKind) {
		used = slices.Concat(used, dvcRemotes)
	}
	for _, kind := range used {
		names = append(names, kind.Options.Names()...)
	}
	if len(names) == 0 {
		return optionNames(kinds)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

// OptionsFor returns the keys of those options that the store of an address takes.
func OptionsFor(address string, options map[string]string) (keys []string) {
	kind := kindOf(address)
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if kind == nil || options[key] == "" {
			continue
		}
		if name, _ := kind.Options.Name(key); name != "" {
			keys = append(keys, key)
		}
	}
	return keys
}
