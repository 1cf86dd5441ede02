"""A project of our own, whose tasks are copies of items. Passages and audits each have one."""
