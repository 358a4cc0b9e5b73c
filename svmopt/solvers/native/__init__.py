"""The native solver: methods that use the structure of an SVM. `route.proposals` picks one."""

NATIVE = "native"
