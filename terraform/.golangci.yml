version: "2"
linters:
  default: standard
  enable: [errorlint, unconvert]
  settings:
    staticcheck:
      # A resource is a table written in this package's words.
      dot-import-whitelist: [falsework/terraform/internal/lifecycle]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
