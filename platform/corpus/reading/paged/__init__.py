"""APIs that answer a query page by page: fetch all of the pages, or tell that saved ones are incomplete."""
