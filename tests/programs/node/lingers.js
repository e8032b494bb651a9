// Runs for a tenth of a second, and so for longer than a runtime takes to start.
setTimeout(() => {}, 100);
