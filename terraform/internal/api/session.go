// Package api is the client that is generated from the API's description, and its manners.
package api

//go:generate go tool oapi-codegen -config generate.yml ../../../api-spec/openapi.json

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// Session is a client that works in one project, or in none.
type Session struct {
	*Client
	Project string
	// Operator is whether the token sees every project.
	Operator bool
}

// Connect sends nothing yet. With a caFile, only the CAs in it are trusted.
func Connect(address, token, caFile string) (Session, error) {
	root := strings.TrimSuffix(strings.TrimRight(address, "/"), "/api/v1")
	if parsed, err := url.Parse(root); err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return Session{}, fmt.Errorf("the API's URL must begin with http:// or https://, and name a host: %q", address)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return Session{}, fmt.Errorf("the CA file cannot be read: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return Session{}, fmt.Errorf("%s holds no certificate in PEM form", caFile)
		}
	}
	client, err := NewClient(root, WithHTTPClient(newSender(transport, token)))
	return Session{Client: client}, err
}

// In returns a session that creates things, and looks names up, in the project.
func (s Session) In(project string) Session {
	client := Client{Server: s.Server, Client: s.Client.Client}
	if project != "" {
		client.RequestEditors = []RequestEditorFn{func(_ context.Context, request *http.Request) error {
			query := request.URL.Query()
			query.Set("project", project)
			request.URL.RawQuery = query.Encode()
			return nil
		}}
	}
	return Session{&client, project, s.Operator}
}

// Home is the project in which the API creates what this session asks for.
func (s Session) Home(ctx context.Context) (string, error) {
	if s.Project != "" {
		return s.Project, nil
	}
	caller, err := Reply[CallerOut](s.ShowCaller(ctx, nil))
	if len(caller.Projects) == 1 && !caller.Operator {
		return caller.Projects[0].Name, nil
	}
	return "default", err
}

// Reply decodes what a method of the client returns.
func Reply[T any](response *http.Response, err error) (T, error) {
	var reply T
	if err != nil {
		return reply, err
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("the answer is not one of the Falsework API's: %w", err)
	}
	return reply, nil
}

// Done is Reply for a caller that has no use for the answer.
func Done(_ *http.Response, err error) error { return err }

// Wait asks until look is done or fails. It outlasts an API that is away, as the work does.
func Wait(ctx context.Context, what string, look func() (done bool, err error)) error {
	for pause := 200 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		done, err := look()
		if err == nil && done {
			return nil
		}
		if err != nil && !isPassing(err) && ctx.Err() == nil {
			return err
		}
		if cause := sleep(ctx, pause); cause != nil {
			return fmt.Errorf("stopped waiting for %s: %w", what, cause)
		}
	}
}

// WaitUntilGone asks until show finds nothing.
func WaitUntilGone(ctx context.Context, what string, show func() (*http.Response, error)) error {
	return Wait(ctx, what+" to go", func() (bool, error) {
		if err := Done(show()); !IsGone(err) {
			return false, err
		}
		return true, nil
	})
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return context.Cause(ctx)
}
