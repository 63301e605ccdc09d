<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="10"
	failures="3"
	disabled="1"
	skipped="5"
	hostname=""
	time="0"
	timestamp="2026-12-25T10:52:22"
	>
	<testcase name="add" classname="add" time="0.00276883" status="run">
		<system-out>add
</system-out>
	</testcase>
	<testcase name="off" classname="off" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="skips" classname="skips" time="0.00253463" status="notrun">
		<skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/>
		<system-out>skips
</system-out>
	</testcase>
	<testcase name="after_setup" classname="after_setup" time="0" status="notrun">
		<skipped message="Fixture dependency failed"/>
		<system-out>Failed test dependencies: setup</system-out>
	</testcase>
	<testcase name="no_input" classname="no_input" time="0" status="notrun">
		<skipped message="Required Files Missing"/>
		<system-out>Unable to find required file: no_such_file</system-out>
	</testcase>
	<testcase name="conv" classname="conv" time="0.00528331" status="fail">
		<failure message=""/>
		<system-out>values differ
</system-out>
	</testcase>
	<testcase name="hangs" classname="hangs" time="0.206318" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="unbuilt" classname="unbuilt" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: no_such_program</system-out>
	</testcase>
	<testcase name="peer" classname="peer" time="0.00429607" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="setup" classname="setup" time="0.00207892" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
</testsuite>
