package dvc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"gopkg.in/ini.v1"

	"headrace/internal/store"
)

// config holds the sections of DVC's settings.
type config map[string]map[string]string

// readConfig merges the system's, the user's, the project's and the local settings of the project that holds file.
func readConfig(file string) (config, error) {
	project := filepath.Dir(file)
	for !isFolder(filepath.Join(project, ".dvc")) {
		if filepath.Dir(project) == project {
			return nil, fmt.Errorf("%s lies in no DVC project, as no folder above it has a .dvc folder: open it in a checkout, or give the remote's URL in the storage option dvc_remote", file)
		}
		project = filepath.Dir(project)
	}
	user, _ := os.UserConfigDir()
	system := "/etc/xdg/dvc"
	if runtime.GOOS == "darwin" {
		system = "/Library/Application Support/dvc"
	}
	merged := config{}
	for _, path := range []string{
		filepath.Join(cmp.Or(os.Getenv("DVC_SYSTEM_CONFIG_DIR"), system), "config"),
		filepath.Join(cmp.Or(os.Getenv("DVC_GLOBAL_CONFIG_DIR"), filepath.Join(user, "dvc")), "config"),
		filepath.Join(project, ".dvc", "config"),
		filepath.Join(project, ".dvc", "config.local"),
	} {
		if err := merged.add(path); err != nil {
			return nil, err
		}
	}
	return merged, nil
}

func isFolder(path string) bool {
	stat, err := os.Stat(path)
	return err == nil && stat.IsDir()
}

func (c config) add(path string) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot read DVC's settings: %w", err)
	}
	parsed, err := ini.LoadSources(ini.LoadOptions{SpaceBeforeInlineComment: true, IgnoreContinuation: true, KeyValueDelimiters: "="}, text)
	if err != nil {
		// The parser's error would repeat a line, which may hold a secret.
		return fmt.Errorf("%s is malformed: check it with `dvc config --list`", path)
	}
	for _, section := range parsed.Sections() {
		name := strings.Trim(section.Name(), "'")
		if c[name] == nil {
			c[name] = map[string]string{}
		}
		for _, key := range section.Keys() {
			setting, value := strings.ToLower(key.Name()), key.Value()
			isPath := setting == "credentialpath" || setting == "configpath" || setting == "url" && !strings.Contains(value, "://") ||
				setting == "ssl_verify" && !isFlag(value)
			if rest, inHome := strings.CutPrefix(value, "~/"); isPath && inHome {
				home, _ := os.UserHomeDir()
				value = filepath.Join(home, rest)
			} else if isPath && !filepath.IsAbs(value) && !strings.HasPrefix(value, "~") {
				value = filepath.Join(filepath.Dir(path), value)
			}
			c[name][setting] = value
		}
	}
	return nil
}

func isFlag(value string) bool {
	return strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
}

// optionNames maps a remote's settings to storage options. A store passes over those of other stores.
var optionNames = map[string]string{
	"endpointurl": "endpoint", "region": "region", "profile": "profile", "allow_anonymous_login": "anonymous",
	"access_key_id": "access_key_id", "secret_access_key": "secret_access_key", "session_token": "session_token",
	"credentialpath": "credentials", "connection_string": "connection_string", "account_name": "account_name",
	"account_key": "account_key", "sas_token": "sas_token", "tenant_id": "tenant_id", "client_id": "client_id", "client_secret": "client_secret",
}

// remote returns the URL and the storage options of a remote, or of the default one if name is empty.
func (c config) remote(name string) (string, store.Options, error) {
	if name = cmp.Or(name, c["core"]["remote"]); name == "" {
		return "", nil, errors.New("the project has no default remote: run `dvc remote default`, or name one in the storage option dvc_remote")
	}
	settings, err := c.settings(name, 0)
	if err != nil {
		return "", nil, err
	}
	options := store.Options{}
	for setting, option := range optionNames {
		if settings[setting] != "" {
			options[option] = settings[setting]
		}
	}
	if bundle := settings["ssl_verify"]; bundle != "" && !isFlag(bundle) {
		options["ca_bundle"] = bundle
	}
	// As in DVC, the variables win over these two.
	if os.Getenv("AWS_SHARED_CREDENTIALS_FILE") == "" {
		options["credentials_file"] = settings["credentialpath"]
	}
	if os.Getenv("AWS_CONFIG_FILE") == "" {
		options["config_file"] = settings["configpath"]
	}
	auth, address := strings.ToLower(settings["auth"]), settings["url"]
	u, _ := url.Parse(address) // the store refuses a malformed one
	switch {
	case settings["sse_customer_key"] != "":
		return "", nil, fmt.Errorf("the remote %q has sse_customer_key, which is %w: run `dvc pull`, and open the files", name, store.ErrUnsupported)
	case u == nil || !strings.HasPrefix(u.Scheme, "http"):
	case auth == "digest":
		return "", nil, fmt.Errorf("the remote %q has digest authentication, which is %w: use basic or custom", name, store.ErrUnsupported)
	case auth != "" && settings["password"] == "":
		return "", nil, fmt.Errorf("the remote %q needs a password, and none can be asked for: set it with `dvc remote modify --local`", name)
	case auth == "custom":
		options["auth_header"] = settings["custom_auth_header"] + ": " + settings["password"]
	case settings["user"] != "":
		u.User = url.UserPassword(settings["user"], settings["password"])
		address = u.String()
	}
	return address, options, nil
}

// settings follows a URL such as remote://other/folder.
func (c config) settings(name string, depth int) (map[string]string, error) {
	own := c[`remote "`+name+`"`]
	if own == nil {
		own = c[`remote "`+strings.ToLower(name)+`"`]
	}
	if own["url"] == "" || depth > 8 {
		return nil, fmt.Errorf("the project has no remote %q with a URL: check `dvc remote list`", name)
	}
	rest, refers := strings.CutPrefix(own["url"], "remote://")
	if !refers {
		return maps.Clone(own), nil
	}
	other, folder, _ := strings.Cut(rest, "/")
	settings, err := c.settings(other, depth+1)
	if err != nil {
		return nil, err
	}
	address := strings.TrimSuffix(settings["url"], "/") + "/" + folder
	maps.Copy(settings, own)
	settings["url"] = address
	return settings, nil
}
