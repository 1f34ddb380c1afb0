"""Every operation, against a model, while rows keep moving into the archive."""

import shutil
from datetime import date, timedelta

import pyarrow as pa
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.write.machine import TableMachine


class ArchivingMachine(TableMachine):
    def teardown(self):
        super().teardown()
        shutil.rmtree(f"{self.folder}-cold", ignore_errors=True)

    @rule(data=st.data())
    def write_and_archive(self, data):
        """The model has no dates, so the rule goes by a column that is there just for the run."""
        table, model = self.pick(data)
        rows, options = self.draw_write(data, model)
        table.write(rows, **options)
        function = "max" if model.model == "aggregate" else None
        table.add_column("day", pa.date32(), default=date(2020, 1, 1), aggregate=function)
        table.set_archive(f"{self.folder}-cold", column="day", older_than=timedelta(0))
        local = table.scan(tier="local").count()
        assert table.archive() == local
        assert table.scan(tier="local").count() == 0
        table.set_archive(None)
        table.drop_column("day")


TestAgainstTheModel = ArchivingMachine.TestCase
TestAgainstTheModel.settings = settings(stateful_step_count=20, max_examples=10)
