# With sed -n, prints the C example in README.md.
/^```c$/,/^```$/{
    /^```/!p
}
