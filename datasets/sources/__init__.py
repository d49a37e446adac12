"""Where labelled images come from: folders, tables, arrays and downloads."""
