package headrace_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// shared are the folders that are no store or format of their own, but serve several.
var shared = strings.Fields(`
store/cache store/httpx store/mapped store/remote store/retry store/hubtest store/storetest
format/chunked format/codec format/formattest format/listed format/member format/npyfile format/offsettable format/packed format/pagecache format/records
format/sidecar format/text`)

// allowed are the only imports that go against the rules, each with its reason.
var allowed = map[[2]string]string{
	{"format/zip", "format/folder"}:         "members are named as loose files are",
	{"format/huggingface", "format/folder"}: "an imagefolder is loose files",
	{"format/listed", "format/folder"}:      "a listed file is a loose one",
	{"format/listed", "format/zip"}:         "or it is a member",
	{"format/litdata", "format/arrowipc"}:   "a chunk may hold an Arrow file",
	{"format/parquet", "format/arrowipc"}:   "a footer holds an Arrow schema",
	{"store/cache", "store/local"}:          "the cache is files",
	{"store/mapped", "store/local"}:         "only local files are mapped",
	{"format/formattest", "store/local"}:    "the suite reads files",
}

// internalImports maps each package under internal/ to those of the others that its source imports, tests aside.
func internalImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	require.NoError(t, fs.WalkDir(os.DirFS("internal"), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("internal", name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		own := imports[path.Dir(name)]
		for _, spec := range file.Imports {
			full, _ := strconv.Unquote(spec.Path.Value)
			if inner, ours := strings.CutPrefix(full, "headrace/internal/"); ours && !slices.Contains(own, inner) {
				own = append(own, inner)
			}
		}
		imports[path.Dir(name)] = own
		return nil
	}))
	return imports
}

// stages are the packages in the first column of the contributors' table, in its order.
func stages(t *testing.T) []string {
	text, err := os.ReadFile("CONTRIBUTING.md")
	require.NoError(t, err)
	var names []string
	for _, row := range regexp.MustCompile("(?m)^\\| ((?:`[a-z]+`(?:, )?)+) \\|").FindAllSubmatch(text, -1) {
		names = append(names, strings.Split(strings.ReplaceAll(string(row[1]), "`", ""), ", ")...)
	}
	return names
}

func stageOf(name string) string {
	stage, _, _ := strings.Cut(name, "/")
	return stage
}

func TestNoPackageImportsALaterOne(t *testing.T) {
	order := stages(t)
	for from, imported := range internalImports(t) {
		own := slices.Index(order, stageOf(from))
		require.GreaterOrEqual(t, own, 0, "CONTRIBUTING.md lacks %s", from)
		for _, to := range imported {
			if slices.Index(order, stageOf(to)) > own {
				t.Errorf("%s imports %s, which comes later in CONTRIBUTING.md", from, to)
			}
		}
	}
}

func TestEachStoreAndFormatIsRegisteredAndKnowsNoOther(t *testing.T) {
	registries := map[string]string{"store": "source", "format": "format/registry"}
	imports := internalImports(t)
	for name := range imports {
		registry := registries[stageOf(name)]
		if registry == "" || strings.Count(name, "/") != 1 || name == registry || slices.Contains(shared, name) {
			continue
		}
		if !slices.Contains(imports[registry], name) {
			t.Errorf("%s does not import %s: register it, or list it as shared", registry, name)
		}
		for from, imported := range imports {
			if registries[stageOf(from)] != "" && from != registry && slices.Contains(imported, name) && allowed[[2]string{from, name}] == "" {
				t.Errorf("%s imports %s: move what they share into a folder of its own", from, name)
			}
		}
	}
}
