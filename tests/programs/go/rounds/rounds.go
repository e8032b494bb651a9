// Package rounds does a round of work for each line on standard input, or a single one in a launch.
package rounds

import (
	"bufio"
	"fmt"
	"os"
	"sync"
)

var (
	lock sync.Mutex
	kept []any
)

// Keep holds on to a file or a connection, which the collector would close otherwise.
func Keep(thing any, err error) {
	if err != nil {
		panic(err)
	}
	lock.Lock()
	defer lock.Unlock()
	kept = append(kept, thing)
}

func Run(work func()) {
	if os.Getenv("ONE_ROUND") != "" {
		work()
		return
	}
	fmt.Println("waiting")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		work()
		fmt.Println("waiting")
	}
}
