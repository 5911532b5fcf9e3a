package provider

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	"falsework/terraform/internal/api"
)

// standIn shows `before` until it is asked for a conversion, and then `after`. It notes each POST.
func standIn(t *testing.T, before, after api.InstanceOut) (api.Session, *[]string) {
	var posts []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts, before = append(posts, path.Base(r.URL.Path)), after
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(before); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	session, err := api.Connect(server.URL, "token", "")
	if err != nil {
		t.Fatal(err)
	}
	return session, &posts
}

func TestAnAdoptedServerIsConvertedAndNeverReinstalled(t *testing.T) {
	plain := api.InstanceOut{State: api.InstanceStateRunning, Phase: api.InstancePhaseBareMetal}
	encrypted := api.InstanceOut{State: api.InstanceStateRunning, Phase: api.InstancePhaseEncrypted, Encrypted: true}
	givenUp := plain
	givenUp.ConversionError = &api.InstanceFailureOut{Message: "No room for a journal."}

	for name, each := range map[string]struct {
		before, after api.InstanceOut
		wanted        bool
		waitFor       string
		posts         []string
		cause         string
	}{
		"on":        {plain, encrypted, true, "encrypted", []string{"encrypt"}, ""},
		"off":       {encrypted, plain, false, "bare-metal", []string{"decrypt"}, ""},
		"unchanged": {encrypted, plain, true, "encrypted", nil, ""},
		"given up":  {plain, givenUp, true, "running", []string{"encrypt"}, "No room for a journal."},
		"in vain":   {plain, encrypted, true, "bare-metal", []string{"encrypt"}, "never reaches bare-metal"},
	} {
		session, posts := standIn(t, each.before, each.after)
		prior := instance{ID: "id", Encrypted: &each.before.Encrypted, Addresses: []string{}}
		planned := prior
		planned.Encrypted, planned.WaitFor = &each.wanted, each.waitFor

		err := updateInstance(t.Context(), session, planned, prior)

		if (err == nil) != (each.cause == "") || err != nil && !strings.Contains(err.Error(), each.cause) {
			t.Errorf("%s: %v", name, err)
		}
		if !slices.Equal(*posts, each.posts) {
			t.Errorf("%s: asked for %v", name, *posts)
		}
	}
}
