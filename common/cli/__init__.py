"""The commands that all papers share. Each imports torch only after it has parsed its arguments."""

from common.utils.interrupts import install_interrupt_handler

install_interrupt_handler()
