<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="OpsTest" time="0.257" tests="9" errors="1" skipped="1" failures="4">
  <testcase name="add" classname="OpsTest" time="0.01"/>
  <testcase name="conv" classname="OpsTest" time="0.001">
    <flakyFailure message="values differ" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: values differ
	at OpsTest.conv(OpsTest.java:6)
</stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="gemm" classname="OpsTest" time="0">
    <failure message="no kernel" type="java.lang.AssertionError">java.lang.AssertionError: no kernel
	at OpsTest.gemm(OpsTest.java:8)
</failure>
    <rerunFailure message="no kernel" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: no kernel
	at OpsTest.gemm(OpsTest.java:8)
</stackTrace>
    </rerunFailure>
    <rerunFailure message="no kernel" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: no kernel
	at OpsTest.gemm(OpsTest.java:8)
</stackTrace>
    </rerunFailure>
  </testcase>
  <testcase name="load" classname="OpsTest" time="0.002">
    <flakyError message="busy" type="java.lang.IllegalStateException">
      <stackTrace>java.lang.IllegalStateException: busy
	at OpsTest.load(OpsTest.java:7)
</stackTrace>
    </flakyError>
  </testcase>
  <testcase name="peer" classname="OpsTest" time="0">
    <skipped/>
  </testcase>
</testsuite>