"""Start Ray, work out the resources of jobs, and run them."""

# This sets the variables that keep Ray on loopback, which must happen before Ray is imported.
import cohlab.platform.store  # noqa: F401
