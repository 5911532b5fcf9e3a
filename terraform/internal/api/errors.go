package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Refusal is an answer that is not a success.
type Refusal struct {
	Status int `json:"-"`
	Code   string
	Detail string
	Errors []struct{ Field, Message string }
}

// ErrGone stands for a resource that the API still shows, but is deleting.
var ErrGone = Missing("It is being deleted.")

// Missing stands for a 404, where the API has another way to say that a resource is not there.
func Missing(detail string) *Refusal {
	return &Refusal{Status: http.StatusNotFound, Code: "not-found", Detail: detail}
}

// errUnreachable marks a request that got no answer.
var errUnreachable = errors.New("the API cannot be reached")

func refusalOf(response *http.Response, body []byte) *Refusal {
	refusal := &Refusal{Status: response.StatusCode}
	if json.Unmarshal(body, refusal) != nil || refusal.Detail == "" {
		refusal.Code = ""
		refusal.Detail = fmt.Sprintf("%s answered %s, and not as the Falsework API does.", response.Request.URL.Host, response.Status)
	}
	return refusal
}

func (r *Refusal) Error() string {
	lines := []string{r.Detail}
	for _, fault := range r.Errors {
		if !strings.Contains(r.Detail, fault.Message) {
			lines = append(lines, fault.Field+": "+fault.Message)
		}
	}
	return strings.Join(lines, "\n")
}

// HasCode reports whether the API refused with that stable code.
func HasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Code == code
}

// IsGone takes only the API's word: a proxy's 404 must not make Terraform forget a server.
func IsGone(err error) bool { return HasCode(err, "not-found") }

// FindsDeleted is IsGone, except that a project which the token may not see is also a 404.
func (s Session) FindsDeleted(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	isHidden := ok && !s.Operator && len(refusal.Errors) != 0 && refusal.Errors[0].Field == "project"
	return IsGone(err) && !isHidden
}

func isPassing(err error) bool {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Status == http.StatusTooManyRequests ||
			refusal.Status >= http.StatusBadGateway && refusal.Status <= http.StatusGatewayTimeout
	}
	return errors.Is(err, errUnreachable)
}
