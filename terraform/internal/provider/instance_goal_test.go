package provider

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"falsework/terraform/internal/api"
)

func TestMisspeltGoalsAreRefused(t *testing.T) {
	for _, text := range []string{"", "up", "tcp", "tcp:0", "tcp:65536", "tcp:22/a", "http:80a", "http:80/a b", "running\n"} {
		if _, err := parseGoal(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestEachGoalIsReachedByWhatItNames(t *testing.T) {
	guest := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" {
			http.Redirect(w, r, "/healthz", http.StatusFound)
		}
	}))
	defer guest.Close()
	where, _ := url.Parse(guest.URL)
	streaming := api.InstanceOut{
		State: api.InstanceStateRunning, Phase: api.InstancePhaseStreaming,
		Addresses: []api.InstanceAddress{{Address: where.Hostname()}},
	}
	settled := streaming
	settled.Phase, settled.ReadyAt = api.InstancePhaseBareMetal, new(time.Now())
	reinstalling := settled
	reinstalling.State = api.InstanceStateReinstalling

	for text, expected := range map[string][3]bool{
		"running":                           {true, true, false},
		"bare-metal":                        {false, true, false},
		"encrypted":                         {false, false, false},
		"call":                              {false, true, false},
		"tcp:" + where.Port():               {true, true, false},
		"http:" + where.Port() + "/healthz": {true, true, false},
		"http:" + where.Port():              {false, false, false},
	} {
		wanted, err := parseGoal(text)
		if err != nil {
			t.Fatal(err)
		}
		for i, found := range []api.InstanceOut{streaming, settled, reinstalling} {
			if obstacle := wanted.obstacle(t.Context(), found); (obstacle == nil) != expected[i] {
				t.Errorf("%s, case %d: %v", text, i, obstacle)
			}
		}
	}
}
