version: "2"

run:
  tests: true
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      # Comparing with == is right for io.EOF and for an Errno fresh from a
      # system call, and tests use it to check that an error is not wrapped.
      comparison: false
    gocritic:
      disabled-checks:
        - exitAfterDefer # log.Fatal in main and in Examples
        - ifElseChain
    nolintlint:
      allow-unused: true # a directive may be needed on one platform only
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,*testing.F,testing.TB"
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: var-declaration
  exclusions:
    presets:
      - std-error-handling # Close, Flush, Print and Remove
    rules:
      # Only the public packages' names are documentation.
      - path: (^|/)internal/
        linters: [revive]
        text: "^exported: "
      - path: _test\.go$
        linters: [unparam]

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
