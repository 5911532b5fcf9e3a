package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"
)

const (
	attempts       = 8
	attemptTimeout = 2 * time.Minute
	longestPause   = time.Minute
	largestReply   = 16 << 20
)

// sender repeats a request under one idempotency key, and turns a failure's status into a Refusal.
// The body of a response that it returns is in memory, and needs no closing.
type sender struct {
	client     *http.Client
	token      string
	firstPause time.Duration
}

func newSender(transport http.RoundTripper, token string) *sender {
	// A redirect would turn a write into a GET, whose success would pass for the write's.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: transport, Timeout: attemptTimeout, CheckRedirect: stay}
	return &sender{client: client, token: token, firstPause: 250 * time.Millisecond}
}

func (s *sender) Do(request *http.Request) (*http.Response, error) {
	patience := request.Context()
	if err := context.Cause(patience); err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("User-Agent", "terraform-provider-falsework")
	if request.Method != http.MethodGet {
		request.Header.Set("Idempotency-Key", rand.Text())
		// An interrupt must not cut off the answer that names what a write has made.
		request = request.WithContext(context.WithoutCancel(patience))
	}
	for attempt := 1; ; attempt++ {
		response, err := s.send(request)
		if !isPassing(err) || attempt == attempts {
			return response, err
		}
		pause := s.firstPause << (attempt - 1)
		if response != nil {
			if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31); err == nil {
				pause = min(time.Duration(seconds)*time.Second, longestPause)
			}
		}
		if mayHaveArrived(err) {
			patience = request.Context()
		}
		if cause := sleep(patience, pause); cause != nil {
			return nil, fmt.Errorf("%w, after: %w", cause, err)
		}
	}
}

func (s *sender) send(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if request.GetBody != nil {
		var err error
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	response, err := s.client.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("%w; for a private CA, set ca_file or FALSEWORK_CA_FILE", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, largestReply))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	reply := *response
	reply.Body = io.NopCloser(bytes.NewReader(body))
	if reply.StatusCode >= http.StatusMultipleChoices {
		return &reply, refusalOf(&reply, body)
	}
	return &reply, nil
}

// mayHaveArrived reports whether the API may have done what a failed attempt asked.
func mayHaveArrived(err error) bool {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Status == http.StatusBadGateway || refusal.Status == http.StatusGatewayTimeout
	}
	failure, ok := errors.AsType[*net.OpError](err)
	return !ok || failure.Op != "dial"
}
