"""Following SCADA exports as they arrive, for a control room."""
