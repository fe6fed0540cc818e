//go:build !linux

package fetch

func preferHugePages(int64) {}
