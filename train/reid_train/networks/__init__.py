"""The network and its modules. Attribute names are tensor names, so they must not change."""
