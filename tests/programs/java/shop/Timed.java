package shop;

import java.io.FileInputStream;
import java.io.IOException;
import java.util.Scanner;

/** The load of the Java benchmark. It answers each "pairs N" with the nanoseconds that an open and close took. */
public final class Timed {
    private Timed() {}

    static long pairs(int count) throws IOException {
        long start = System.nanoTime();
        for (int pair = 0; pair < count; pair++) {
            new FileInputStream("shop/Timed.class").close();
        }
        return (System.nanoTime() - start) / count;
    }

    public static void main(String[] arguments) throws IOException {
        // The JVM compiles the loop meanwhile.
        pairs(300_000);
        System.out.println("ready");
        for (Scanner commands = new Scanner(System.in, "UTF-8"); commands.hasNext(); ) {
            commands.next();
            System.out.println(pairs(commands.nextInt()));
        }
    }
}
