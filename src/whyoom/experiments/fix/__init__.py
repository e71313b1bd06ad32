"""`whyoom fix`: tries the changes that the findings name, and keeps those that help and are proved."""
