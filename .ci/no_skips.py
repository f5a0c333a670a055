"""Fails if a JUnit report has a test that was skipped for something that CI installs."""

import os
import sys
from xml.etree import ElementTree

# What installing cannot provide: a card, a kind of processor, and other people's data.
EXCUSES = ["needs a GPU", "cannot run AVX2"] + ["MDOPT_TEST_DATA"] * ("MDOPT_TEST_DATA" not in os.environ)

cases = [case for report in sys.argv[1:] for case in ElementTree.parse(report).iter("testcase")]
skips = [(case, skip.get("message", "")) for case in cases for skip in case.iter("skipped")]
unexcused = [(case, why) for case, why in skips if not any(excuse in why for excuse in EXCUSES)]
for case, why in unexcused:
    print(f"skipped: {case.get('classname')} {case.get('name')}: {why}")
print(f"{len(cases)} tests, {len(skips)} skipped, {len(unexcused)} of them without excuse")
sys.exit(bool(unexcused))
