<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="6" failures="2" disabled="1" errors="0" time="0" timestamp="2026-12-25T10:52:22.308" name="AllTests">
  <testsuite name="Ops" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-25T10:52:22.308">
    <testcase name="Add" file="ops.cc" line="3" status="run" result="completed" time="0" timestamp="2026-12-25T10:52:22.308" classname="Ops" />
    <testcase name="Conv" file="ops.cc" line="4" status="run" result="completed" time="0" timestamp="2026-12-25T10:52:22.308" classname="Ops">
      <failure message="ops.cc:4&#x0A;Expected equality of these values:&#x0A;  1&#x0A;  2" type=""><![CDATA[ops.cc:4
Expected equality of these values:
  1
  2]]></failure>
      <failure message="ops.cc:4&#x0A;Expected equality of these values:&#x0A;  3&#x0A;  4" type=""><![CDATA[ops.cc:4
Expected equality of these values:
  3
  4]]></failure>
    </testcase>
    <testcase name="Peer" file="ops.cc" line="5" status="run" result="skipped" time="0" timestamp="2026-12-25T10:52:22.308" classname="Ops">
      <skipped message="ops.cc:5&#x0A;one GPU"><![CDATA[ops.cc:5
one GPU]]></skipped>
    </testcase>
    <testcase name="DISABLED_Old" file="ops.cc" line="6" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Ops" />
  </testsuite>
  <testsuite name="All/Sizes" tests="2" failures="1" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-25T10:52:22.308">
    <testcase name="Fit/0" value_param="1" file="ops.cc" line="8" status="run" result="completed" time="0" timestamp="2026-12-25T10:52:22.308" classname="All/Sizes" />
    <testcase name="Fit/1" value_param="2" file="ops.cc" line="8" status="run" result="completed" time="0" timestamp="2026-12-25T10:52:22.308" classname="All/Sizes">
      <failure message="ops.cc:8&#x0A;Expected: (GetParam()) &lt; (2), actual: 2 vs 2" type=""><![CDATA[ops.cc:8
Expected: (GetParam()) < (2), actual: 2 vs 2]]></failure>
    </testcase>
  </testsuite>
</testsuites>
