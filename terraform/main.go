// Command terraform-provider-falsework is started by Terraform and OpenTofu.
package main

import (
	"log"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"falsework/terraform/internal/provider"
)

func main() {
	err := tf6server.Serve("falsework/falsework", providerserver.NewProtocol6(provider.New()))
	if err != nil {
		log.Fatal(err)
	}
}
