package shop;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Loads classes, runs them until they are compiled, and has them unloaded. They have one shape, so the methods and the
 * compiled code of each take the addresses of the one before.
 */
public final class Plugins {
    private static final String[] NAMES = {"shop.Plugins$Red", "shop.Plugins$Tan", "shop.Plugins$Sky"};

    private Plugins() {}

    public static final class Red implements Runnable {
        @Override
        public void run() {
            Traces.open();
        }
    }

    public static final class Tan implements Runnable {
        @Override
        public void run() {
            Traces.open();
        }
    }

    public static final class Sky implements Runnable {
        @Override
        public void run() {
            Traces.open();
        }
    }

    static final class Loader extends ClassLoader {
        Class<?> define(String name) throws IOException {
            byte[] bytes = Files.readAllBytes(Paths.get(name.replace('.', '/') + ".class"));
            return defineClass(name, bytes, 0, bytes.length);
        }
    }

    static void use(String name) throws Throwable {
        Runnable plugin = (Runnable) new Loader().define(name).getConstructor().newInstance();
        for (int call = 0; call < 40; call++) {
            plugin.run();
        }
    }

    public static void main(String[] arguments) throws Throwable {
        Rounds.serve(() -> {
            for (int turn = 0; turn < 12; turn++) {
                use(NAMES[turn % NAMES.length]);
                Thread.sleep(50);
                System.gc();
            }
            Traces.save();
        });
    }
}
