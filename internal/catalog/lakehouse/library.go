package lakehouse

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"headrace/internal/store/local"
)

const (
	// answerVersion must change with anything that changes the library's answer.
	answerVersion = "v1"
	keptFor       = 7 * 24 * time.Hour
	// refusal is the exit status with which the Python side gives a message of its own.
	refusal = 3
	// program is `-m headrace._lakehouse` without the package's own imports, which would double the time for Delta Lake.
	program = `import importlib.util as util, runpy, sys
sys.modules["headrace"] = util.module_from_spec(util.find_spec("headrace") or __import__("headrace"))
runpy.run_module("headrace._lakehouse", run_name="__main__")`
)

// snapshot asks the library once for all processes that share a cache folder, for as long as the log stays the same.
func (f *folder) snapshot(ctx context.Context, version string) (*snapshot, error) {
	cache, err := local.CacheFolder("tables")
	if err != nil {
		return nil, err
	}
	name := filepath.Join(cache, f.answerName(version))
	if os.MkdirAll(cache, 0o700) == nil {
		lock := flock.New(name + ".lock")
		defer lock.Close()
		if _, _ = lock.TryLockContext(ctx, 20*time.Millisecond); ctx.Err() != nil { // without locks, each asks for itself
			return nil, ctx.Err()
		}
	}
	if answer, err := os.ReadFile(name); err == nil {
		if s, err := parseSnapshot(answer); err == nil {
			return s, nil
		}
	}
	answer, err := f.ask(ctx, version)
	if err != nil {
		return nil, err
	}
	s, err := parseSnapshot(answer)
	if err != nil {
		return nil, fmt.Errorf("%s: Python's account of the table is damaged, or from another version of Headrace: %w", f.URL(""), err)
	}
	local.RemoveExpired(cache, keptFor)
	disk := &local.Store{Withheld: local.Private}
	for _, asked := range slices.Compact([]string{version, s.Version}) { // later engines of this run name the version
		_ = disk.Put(ctx, filepath.Join(cache, f.answerName(asked)), answer) // or it is asked for again
	}
	return s, nil
}

func (f *folder) answerName(version string) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q\n", f.URL(f.kind.log), f.metadata, version)
	for _, object := range f.under(f.kind.log) {
		fmt.Fprintf(hash, "%q %d %q\n", object.Name, object.Size, object.Version)
	}
	return fmt.Sprintf("%s-%x", answerVersion, hash.Sum(nil)[:16])
}

// ask runs python/headrace/_lakehouse. In a process of its own, the library's threads and memory never reach a trainer.
func (f *folder) ask(ctx context.Context, version string) ([]byte, error) {
	g, err := openGateway(ctx, f)
	if err != nil {
		return nil, fmt.Errorf("%s: a table's library needs a loopback port: %w", f.URL(""), err)
	}
	defer g.server.Close()
	request, err := json.Marshal(map[string]string{
		"format": f.kind.Name, "version": version, "metadata": f.metadata, "endpoint": g.endpoint, "bucket": g.name,
	})
	if err != nil {
		return nil, err
	}
	python := cmp.Or(os.Getenv("HEADRACE_PYTHON"), "python3")
	command := exec.CommandContext(ctx, python, "-c", program)
	// Python imports from its working folder, which must not be one that holds data.
	command.Dir, command.Stdin, command.Env = "/", bytes.NewReader(request), append(slices.DeleteFunc(os.Environ(), leadsElsewhere), "NO_PROXY=*")
	answer, err := command.Output()
	exit := new(exec.ExitError)
	switch {
	case err == nil || ctx.Err() != nil:
		return answer, ctx.Err()
	case g.failure.Load() != nil:
		return nil, *g.failure.Load()
	case errors.As(err, &exit):
		lines := strings.Split(strings.TrimSpace(string(exit.Stderr)), "\n")
		last := strings.NewReplacer(g.endpoint+"/"+g.name+"/"+tablePrefix, f.URL(""), "s3://"+g.name+"/"+tablePrefix, f.URL("")).Replace(lines[len(lines)-1])
		if exit.ExitCode() == refusal {
			return nil, fmt.Errorf("%s: %s", f.URL(""), last)
		}
		err = fmt.Errorf("%w: %s", err, last)
	}
	return nil, fmt.Errorf("%s is %s table, whose log is read by Python, and %s failed (%w): set HEADRACE_PYTHON to one that has Headrace and its %s extra",
		f.URL(""), f.kind.title, python, err, f.kind.Name)
}

// leadsElsewhere is true of the variables that could send a library past the gateway.
func leadsElsewhere(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	return strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "HOODIE_") || strings.HasSuffix(name, "_PROXY")
}
