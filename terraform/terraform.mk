# The Terraform provider. docs/terraform.md describes these targets.

TOOLS := $(CURDIR)/build/tools
GO := cd terraform && PATH=$(TOOLS):$$PATH CGO_ENABLED=0

.PHONY: terraform terraform-install terraform-reference terraform-lint terraform-test \
	terraform-client terraform-tools

build: terraform
lint: terraform-lint
test: terraform-test
test-machine: terraform-tools

terraform:
	@terraform/scripts/build $(BIN)/terraform-provider-falsework

terraform-install: terraform
	@terraform/scripts/install $(BIN)/terraform-provider-falsework

terraform-reference: terraform-client
	$(GO) go generate ./internal/provider

terraform-lint: terraform-tools terraform-client
	$(GO) golangci-lint run
	$(TOOLS)/terraform fmt -check -diff -recursive terraform/examples lab/tests

terraform-test: terraform-client
	$(GO) go test -vet=off ./...

terraform-client:
	@terraform/scripts/find-tools go
	$(GO) go generate ./internal/api

terraform-tools:
	@terraform/scripts/find-tools go golangci-lint terraform tofu
