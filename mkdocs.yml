site_name: taskspan
site_description: OpenTelemetry tracing, cost and replay for agents on the anthropic SDK
# Links name files, so that the pages also open without a web server.
use_directory_urls: false

theme:
  # The theme would fetch its fonts from Google.
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - index.md
  - Start:
      - start/tutorial.md
      - start/concepts.md
  - Guides:
      - guides/existing-service.md
      - guides/frameworks.md
      - guides/mcp.md
      - guides/debugging.md
      - guides/cost.md
      - guides/testing.md
      - guides/privacy.md
      - guides/fleet.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/settings.md
      - reference/tracing.md
      - reference/long-tasks.md
      - reference/frameworks.md
      - reference/measuring.md
      - reference/privacy.md
      - reference/reading.md
      - reference/json.md
      - reference/replay.md
      - reference/evals.md
      - reference/stack.md
      - reference/fleet.md
      - reference/conventions.md
      - reference/file-formats.md
      - reference/limits.md
  - Explanation:
      - explanation/cost.md
      - explanation/delivery.md
      - explanation/masking.md
      - explanation/performance.md
      - explanation/architecture.md
