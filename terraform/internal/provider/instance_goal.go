package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"falsework/terraform/internal/api"
)

const (
	probeTimeout = 3 * time.Second
	goalForms    = "none, running, bare-metal, encrypted, call, tcp:PORT or http:PORT/PATH"
)

var goalPattern = regexp.MustCompile(`^(?:(none|running|bare-metal|encrypted|call)|(tcp):(\d+)|(http):(\d+)(/[!-~]*)?)$`)

// goal is a value of wait_for. Its health gates are spelled like a rollout's.
type goal struct{ kind, port, path string }

func parseGoal(text string) (goal, error) {
	if parts := goalPattern.FindStringSubmatch(text); parts != nil {
		parsed := goal{cmp.Or(parts[1], parts[2], parts[4]), cmp.Or(parts[3], parts[5]), parts[6]}
		if port, err := strconv.ParseUint(parsed.port, 10, 16); parsed.port == "" || err == nil && port != 0 {
			return parsed, nil
		}
	}
	return goal{}, fmt.Errorf("%q is not one of %s", text, goalForms)
}

type goalCheck struct{}

func (goalCheck) Description(context.Context) string         { return goalForms }
func (goalCheck) MarkdownDescription(context.Context) string { return goalForms }

func (goalCheck) ValidateString(_ context.Context, request validator.StringRequest, response *validator.StringResponse) {
	if value := request.ConfigValue; !value.IsNull() && !value.IsUnknown() {
		if _, err := parseGoal(value.ValueString()); err != nil {
			response.Diagnostics.AddAttributeError(request.Path, "Nothing to wait for", err.Error())
		}
	}
}

func waitForInstance(ctx context.Context, s api.Session, m instance) error {
	wanted, err := parseGoal(m.WaitFor)
	if err != nil || wanted.kind == "none" {
		return err
	}
	var obstacle error
	err = watchInstance(ctx, s, m, m.Name+" to reach "+m.WaitFor, func(found api.InstanceOut) (bool, error) {
		if err := wanted.contradiction(found.Vm != nil, found.Encrypted); err != nil {
			return false, err
		}
		if wanted.port != "" && len(found.Addresses) == 0 {
			return false, fmt.Errorf("%s has no address to probe", m.Name)
		}
		obstacle = wanted.obstacle(ctx, found)
		return obstacle == nil, nil
	})
	if err != nil && ctx.Err() != nil {
		return errors.Join(err, obstacle)
	}
	return err
}

// watchInstance waits until look is content, and gives up on an instance that has failed or is going.
func watchInstance(ctx context.Context, s api.Session, m instance, what string, look func(api.InstanceOut) (bool, error)) error {
	return api.Wait(ctx, what, func() (bool, error) {
		found, err := api.Reply[api.InstanceOut](s.ShowInstance(ctx, m.ID, nil))
		switch {
		case err != nil:
			return false, err
		case found.State == api.InstanceStateFailed && found.Error != nil:
			return false, fmt.Errorf("%s failed: %s (%s)", m.Name, found.Error.Message, found.Error.Code)
		case found.State == api.InstanceStateDeleting:
			return false, fmt.Errorf("%s is being deleted", m.Name)
		}
		return look(found)
	})
}

// contradiction says why no wait could reach the goal, or is nil if one could.
func (g goal) contradiction(isVM, encrypted bool) error {
	if isVM && (g.kind == "bare-metal" || g.kind == "encrypted") {
		return fmt.Errorf("a VM never reaches %s; change wait_for", g.kind)
	}
	if g.kind == "bare-metal" && encrypted || g.kind == "encrypted" && !encrypted {
		return fmt.Errorf("with encrypted = %t it never reaches %s; change wait_for", encrypted, g.kind)
	}
	return nil
}

// obstacle says why the instance has not reached the goal, or is nil if it has.
func (g goal) obstacle(ctx context.Context, found api.InstanceOut) error {
	switch {
	case found.State != api.InstanceStateRunning:
		return fmt.Errorf("it is %s", found.State)
	case (g.kind == "bare-metal" || g.kind == "encrypted") && string(found.Phase) != g.kind:
		return fmt.Errorf("it is %s", found.Phase)
	case g.kind == "call" && found.ReadyAt == nil:
		return errors.New("it has not called its ready URL")
	case g.port != "":
		return g.probe(ctx, net.JoinHostPort(found.Addresses[0].Address, g.port))
	}
	return nil
}

// probe uses no proxy, follows no redirect, and reads no body.
func (g goal) probe(ctx context.Context, host string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if g.kind == "tcp" {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", host)
		if err != nil {
			return err
		}
		return connection.Close()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+g.path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("GET %s answered %d", request.URL, response.StatusCode)
	}
	return nil
}
