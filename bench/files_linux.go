package main

import "syscall"

const openDirect = syscall.O_DIRECT
