"""How good a controller is, and what learning could gain, from logs or an assumed noise."""

from mpcloop.assessment.assessing import assess
from mpcloop.assessment.findings import Assessment, Estimate
from mpcloop.assessment.report import to_html
from mpcloop.assessment.words import summary

__all__ = ["Assessment", "Estimate", "assess", "summary", "to_html"]
