"""Self-contained pages about an instrument and about one restoration, and the demonstration's figure."""

from gsnr.report.analysis import analysis_page
from gsnr.report.restoration import restoration_page
