package api

import (
	"context"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func serve(t *testing.T, handler http.HandlerFunc) Session {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	session, err := Connect(server.URL+"/api/v1/", "secret", "")
	if err != nil {
		t.Fatal(err)
	}
	session.Client.Client.(*sender).firstPause = time.Millisecond
	return session
}

func TestAWriteIsRepeatedWholeUnderOneKey(t *testing.T) {
	statuses := []int{429, 503, 201}
	seen := map[string]int{}
	session := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		key := r.Header.Get("Idempotency-Key")
		if key == "" || r.URL.String() != "/api/v1/projects?project=a+b" || !strings.Contains(string(body), "shop") {
			t.Errorf("%s with key %q and body %q", r.URL, key, body)
		}
		w.WriteHeader(statuses[seen[key]])
		seen[key]++
		_, _ = io.WriteString(w, `{"id": "1"}`)
	})
	for range 2 {
		project, err := Reply[ProjectOut](session.In("a b").CreateProject(t.Context(), nil, ProjectIn{Name: "shop"}))
		if err != nil || project.Id != "1" {
			t.Fatal(project, err)
		}
	}
	if len(seen) != 2 {
		t.Errorf("two writes used the keys %v", seen)
	}
}

func TestAnInterruptedWriteStillLearnsWhatItMade(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	session := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() == nil {
			interrupt()
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, `{"id": "1"}`)
	})
	if project, err := Reply[ProjectOut](session.CreateProject(ctx, nil, ProjectIn{})); project.Id != "1" {
		t.Fatal(project, err)
	}
}

func TestAnInterruptEndsThePauseOfARefusedWrite(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	requests := 0
	session := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests++
		interrupt()
		w.Header().Set("Retry-After", "50")
		w.WriteHeader(429)
	})
	if err := Done(session.CreateProject(ctx, nil, ProjectIn{})); err == nil || requests != 1 {
		t.Fatal(requests, err)
	}
}

func TestOnlyTheAPICanSayThatSomethingIsGone(t *testing.T) {
	for body, gone := range map[string]bool{`<h1>Not Found</h1>`: false, `{}`: false, `{"code": "not-found", "detail": "No."}`: true} {
		session := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, 404) })
		if err := Done(session.ShowProject(t.Context(), "shop", nil)); err == nil || IsGone(err) != gone {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestAPrivateCAIsTrustedOnlyWhenNamed(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	trusting, _ := Connect(server.URL, "secret", file)
	if err := Done(trusting.ShowCaller(t.Context(), nil)); err != nil {
		t.Error(err)
	}
	wary, _ := Connect(server.URL, "secret", "")
	if err := Done(wary.ShowCaller(t.Context(), nil)); err == nil || !strings.Contains(err.Error(), "FALSEWORK_CA_FILE") {
		t.Error(err)
	}
}
