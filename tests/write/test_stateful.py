from hypothesis import settings

from tests.write.machine import TableMachine

TestAgainstTheModel = TableMachine.TestCase
TestAgainstTheModel.settings = settings(stateful_step_count=20)
