"""Links from a report to MLflow's pages.

A page's address holds a run's id, which MLflow assigns, and no work waits for MLflow. So a report is written with
placeholders, which are filled in when it is delivered.
"""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

REPORT = "report.html"
REPORT_PAGE = "#/cohlab/report"  # stands for the report of the run that is written to
_CHILD_PAGE = "#/cohlab/child/"
_PLACEHOLDER = re.compile(rf"{REPORT_PAGE}|{_CHILD_PAGE}([\w%.~-]+)")
LONGEST_LINK = 100  # characters, once it is filled in

# MLflow shows a report in a frame that may not follow links. The report hands them to the page of `cohlab ui`.
SENDING_SCRIPT = """<script>
addEventListener("click", event => {
  const page = event.target.closest("a")?.getAttribute("href");
  if (page?.startsWith("#/experiments/")) { event.preventDefault(); parent.postMessage({cohlabPage: page}, "*"); }
});
</script>"""
RECEIVING_SCRIPT = r"""<script>
addEventListener("message", event => {
  if (/^#\/experiments\/\w+\/runs\/\w+$/.test(event.data?.cohlabPage)) location.hash = event.data.cohlabPage;
});
</script>"""


def page_of(experiment: str, run_id: str) -> str:
    """Return the part of an address that opens a run's page."""
    return f"#/experiments/{experiment}/runs/{run_id}"


def child_page(name: str) -> str:
    """Return the placeholder for the page of the run of this name, under the run that is written to."""
    return _CHILD_PAGE + quote(name, safe="")


def links_to_children(text: str) -> bool:
    """Return whether the text holds a `child_page`."""
    return _CHILD_PAGE in text


def without_links(markdown: str) -> str:
    """Replace each link to a placeholder by its text, for a file that is read outside MLflow."""
    return re.sub(rf"\[([^\[\]]*)\]\((?:{_PLACEHOLDER.pattern})\)", r"\1", markdown)


def longest_length(text: str) -> int:
    """Return an upper bound on the text's length once its placeholders are filled in."""
    return len(_PLACEHOLDER.sub(" " * LONGEST_LINK, text))


def filled_in(text: str, experiment: str, run_id: str, children: Mapping[str, str]) -> str:
    """Replace the placeholders. `children` are ids by name; the link to a deleted one leads to its parent."""

    def page(placeholder: re.Match[str]) -> str:
        if placeholder[0] == REPORT_PAGE:
            return f"{page_of(experiment, run_id)}/artifacts/{REPORT}"
        return page_of(experiment, children.get(unquote(placeholder[1]), run_id))

    return _PLACEHOLDER.sub(page, text)
