//go:build !linux

package bridge

import "os"

// anonymousFile loses its name at once, so it ends with its last user.
func anonymousFile() (*os.File, error) {
	file, err := os.CreateTemp("", "headrace")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
