"""Self-contained pages about an instrument and about one restoration, and figures of before and after."""

from gsnr.report.analysis import analysis_page
from gsnr.report.comparison import save_comparison
from gsnr.report.restoration import restoration_page
