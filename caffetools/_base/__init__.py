"""What every layer uses: options, outputs and staging, parallel maps, wording, shared types."""
