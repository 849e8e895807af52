"""The operators' web pages. They read the state folder and act as the verbs do, in a process of their own."""
