"""Write the samples again with the real tools: python tests/wheels/junit/make.py

See README.md for what it needs. Paths and the host's name are taken out, and nothing else.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent

FIRST_TIME = """
import os, pathlib, signal, unittest
import pytest

def first_time(name):
    seen = pathlib.Path(name + ".seen")
    return not seen.exists() and not seen.touch()
"""

SOURCES = {
    "test_ops.py": FIRST_TIME
    + """
class TestOps:
    def test_add(self): pass
    def test_conv(self): assert not first_time("conv"), "values differ"
    def test_sort(self): pass
""",
    "test_mixed.py": FIRST_TIME
    + """
@pytest.fixture
def leaks():
    yield
    raise OSError("memory leaked")

@pytest.mark.parametrize("dtype", ["half", "float"])
def test_gemm(dtype): assert dtype == "float", "no kernel"
def test_twice(leaks): assert False, "wrong sum"
def test_needs_two_gpus(): pytest.skip("one GPU")
@pytest.mark.xfail
def test_known_bug(): assert False
def test_add(): pass
""",
    "test_reruns.py": FIRST_TIME
    + """
def test_add(): pass
def test_flaky(): assert not first_time("flaky"), "values differ"
def test_broken(): assert False, "no kernel"
def test_gives_up():
    assert not first_time("gives_up"), "device lost"
    pytest.skip("no device")
""",
    "test_crash.py": FIRST_TIME
    + """
def test_add(): pass
def test_crash():
    if first_time("crash"): os._exit(1)
def test_sort(): pass
""",
    "test_import.py": "import no_such_module\n",
    "test_stop.py": FIRST_TIME
    + """
def test_add(): pass
def test_stop(): os.kill(os.getpid(), signal.SIGINT)
def test_sort(): pass
""",
    "test_exit.py": FIRST_TIME
    + """
def test_add(): pass
def test_exit(): pytest.exit("no device", returncode=0)
""",
    "test_subtests.py": """
import unittest
class Shapes(unittest.TestCase):
    def test_good(self):
        for size in (1, 2):
            with self.subTest(size=size): pass
    def test_bad(self):
        for size in (1, 2, 3):
            with self.subTest(size=size): self.assertEqual(size, 3)
    def test_partly_skipped(self):
        for size in (1, 2, 3):
            with self.subTest(size=size):
                if size < 3: self.skipTest("small")
""",
    "test_unit.py": """
import unittest
class Ops(unittest.TestCase):
    def test_add(self): pass
    def test_conv(self): self.assertEqual(1, 2)
    def test_load(self): raise OSError("library missing")
    @unittest.skip("one GPU")
    def test_peer(self): pass
    @unittest.expectedFailure
    def test_known_bug(self): self.fail()
    @unittest.expectedFailure
    def test_fixed_bug(self): pass
    def test_shapes(self):
        for size in (1, 2):
            with self.subTest(size=size): self.assertEqual(size, 2)
class Device(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise RuntimeError("no device")
    def test_copy(self): pass
""",
    "ops.cc": """
#include <gtest/gtest.h>
TEST(Ops, Add) {}
TEST(Ops, Conv) { EXPECT_EQ(1, 2); EXPECT_EQ(3, 4); }
TEST(Ops, Peer) { GTEST_SKIP() << "one GPU"; }
TEST(Ops, DISABLED_Old) {}
struct Sizes : testing::TestWithParam<int> {};
TEST_P(Sizes, Fit) { EXPECT_LT(GetParam(), 2); }
INSTANTIATE_TEST_SUITE_P(All, Sizes, testing::Values(1, 2));
""",
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.21)
project(ops NONE)
enable_testing()
foreach(name add off skips after_setup no_input)
  add_test(NAME ${name} COMMAND echo ${name})
endforeach()
add_test(NAME conv COMMAND sh -c "echo values differ; exit 1")
add_test(NAME hangs COMMAND sleep 5)
add_test(NAME unbuilt COMMAND no_such_program)
add_test(NAME peer COMMAND sh -c "exit 77")
add_test(NAME setup COMMAND false)
set_tests_properties(hangs PROPERTIES TIMEOUT 0.2)
set_tests_properties(off PROPERTIES DISABLED ON)
set_tests_properties(peer PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(skips PROPERTIES SKIP_REGULAR_EXPRESSION skips)
set_tests_properties(no_input PROPERTIES REQUIRED_FILES no_such_file)
set_tests_properties(setup PROPERTIES FIXTURES_SETUP device)
set_tests_properties(after_setup PROPERTIES FIXTURES_REQUIRED device)
""",
    "src/test/java/OpsTest.java": """
import org.junit.*;
public class OpsTest {
  static int convs, loads;
  @Test public void add() {}
  @Test public void conv() { Assert.assertTrue("values differ", convs++ > 0); }
  @Test public void load() { if (loads++ == 0) throw new IllegalStateException("busy"); }
  @Test public void gemm() { Assert.fail("no kernel"); }
  @Ignore @Test public void peer() {}
}
""",
    "pom.xml": """<project><modelVersion>4.0.0</modelVersion>
<groupId>sample</groupId><artifactId>ops</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source>
<maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
<version>4.x</version></dependency></dependencies></project>
""",
}

PYTEST = f"{sys.executable} -m pytest -p no:cacheprovider --tb=line --junitxml=out.xml"
MAVEN = (
    "mkdir repo && cp -rL /usr/share/maven-repo/* repo; mvn -o -Dmaven.repo.local=repo"
    " -Dsurefire.rerunFailingTestsCount=2 org.apache.maven.plugins:maven-compiler-plugin:3.10.1"
    ":testCompile org.apache.maven.plugins:maven-surefire-plugin:2.22.3:test"
)
UNITTEST = f"{sys.executable} -m xmlrunner --output-file out.xml"

# The commands of one group share a folder, and run in order.
GROUPS = [
    {
        "pytest-first-try": f"{PYTEST} -x test_ops.py",
        "pytest-second-try": f"{PYTEST} test_ops.py -k conv",
        "pytest-remainder": f"{PYTEST} test_ops.py -k sort",
    },
    {"pytest": f"{PYTEST} test_mixed.py"},
    {"pytest-xdist": f"{PYTEST} -n 2 test_mixed.py"},
    {"pytest-reruns": f"{PYTEST} --reruns 2 test_reruns.py"},
    {"pytest-xdist-reruns": f"{PYTEST} -n 2 --reruns 2 test_reruns.py"},
    {"pytest-xdist-crash": f"{PYTEST} -n 1 test_crash.py"},
    {"pytest-xdist-crash-rerun": f"{PYTEST} -n 1 --reruns 1 test_crash.py"},
    {"pytest-collection-error": f"{PYTEST} test_import.py test_ops.py"},
    {"pytest-interrupted": f"{PYTEST} test_stop.py"},
    {"pytest-exit": f"{PYTEST} test_exit.py"},
    {"pytest-subtests": f"{PYTEST} test_subtests.py"},
    {"unittest": f"{UNITTEST} test_unit"},
    {"gtest": "c++ ops.cc -lgtest -lgtest_main && ./a.out --gtest_output=xml:out.xml"},
    {"ctest": "cmake . && ctest --output-junit out.xml"},
    {"surefire": f"{MAVEN}; cp target/surefire-reports/TEST-OpsTest.xml out.xml"},
]


def scrub(text, folder):
    text = re.sub(r"(?s)\s*<properties>.*?</properties>", "", text)  # Java's system properties
    text = re.sub(r'hostname="[^"]+"', 'hostname="runner"', text)
    text = text.replace(f"{folder}/", "")
    for prefix in (sys.prefix, sys.base_prefix):
        text = text.replace(prefix, "python")
    return text


def main():
    for group in GROUPS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for name, text in SOURCES.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
            for name, command in group.items():
                subprocess.run(command, shell=True, cwd=folder, check=False)
                report = folder / "out.xml"
                (HERE / f"{name}.xml").write_text(scrub(report.read_text(), folder))
                report.unlink()


if __name__ == "__main__":
    main()
