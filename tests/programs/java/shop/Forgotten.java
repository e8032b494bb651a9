package shop;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;

/** Leaves some streams to the garbage collector, and closes others itself. */
public final class Forgotten {
    private Forgotten() {}

    static int descriptors() {
        return new File("/proc/self/fd").list().length;
    }

    static void read() throws IOException {
        new FileInputStream("/dev/null").read(); // @forgotten
        new FileInputStream("/dev/null").close(); // @closed
    }

    public static void main(String[] arguments) throws Throwable {
        Rounds.serve(() -> {
            int before = descriptors();
            for (int call = 0; call < 20; call++) {
                read();
            }
            while (descriptors() > before) {
                System.gc();
                Thread.sleep(10);
            }
        });
    }
}
