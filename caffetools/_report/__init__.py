"""What people look at: the HTML page, contact sheets and previews."""
