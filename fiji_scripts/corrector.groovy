// The Correct Cells window. It only shows things and passes on clicks and keys:
// menus/corrector.py decides what they do.

import ij.IJ
import ij.ImagePlus
import ij.WindowManager
import ij.measure.ResultsTable
import java.awt.BorderLayout
import java.awt.Color
import java.awt.Component
import java.awt.GraphicsEnvironment
import java.awt.GridLayout
import java.awt.KeyEventDispatcher
import java.awt.KeyboardFocusManager
import java.awt.event.*
import java.util.concurrent.ExecutorService
import java.util.concurrent.Executors
import javax.swing.*
import javax.swing.event.ListSelectionListener
import javax.swing.table.DefaultTableCellRenderer
import javax.swing.table.DefaultTableModel

class CorrectCells extends MouseAdapter implements KeyEventDispatcher {
    private final Closure python
    private final ExecutorService worker = Executors.newSingleThreadExecutor()
    private final Map<Integer, String> actionOfKey = [(KeyEvent.VK_ESCAPE): "cancel"]
    private final JFrame frame
    private final JPanel buttons = new JPanel(new GridLayout(0, 3, 3, 3))
    private final JLabel summary = new JLabel(" ")
    private final JTextArea hint = new JTextArea(3, 20)
    private final JTable table = new JTable(new Cells())
    private List<ImagePlus> images = []
    private List<Integer> checksums = []
    private String lastEvent = ""
    private boolean isUpdating = false

    CorrectCells(String title, Closure python) {
        this.python = python
        frame = new JFrame(title)
        SwingUtilities.invokeAndWait { build() }
    }

    void build() {
        hint.editable = hint.focusable = hint.opaque = false
        hint.lineWrap = hint.wrapStyleWord = true
        hint.font = summary.font
        table.autoCreateRowSorter = true
        table.tableHeader.reorderingAllowed = false
        table.setSelectionMode(ListSelectionModel.SINGLE_SELECTION)
        table.setDefaultRenderer(Object, new MarkDoubtful())
        table.setDefaultRenderer(Number, new MarkDoubtful())
        table.setDefaultRenderer(BigDecimal, new MarkDoubtful())
        table.selectionModel.addListSelectionListener({ if (isChosenByKey()) sendRow() } as ListSelectionListener)
        table.addMouseListener(this)
        def top = new JPanel(new BorderLayout(4, 4))
        top.add(buttons, BorderLayout.NORTH)
        top.add(hint, BorderLayout.CENTER)
        def content = new JPanel(new BorderLayout(4, 4))
        content.border = BorderFactory.createEmptyBorder(6, 6, 6, 6)
        content.add(top, BorderLayout.NORTH)
        content.add(new JScrollPane(table), BorderLayout.CENTER)
        content.add(summary, BorderLayout.SOUTH)
        frame.contentPane = content
        frame.defaultCloseOperation = WindowConstants.DO_NOTHING_ON_CLOSE
        frame.addWindowListener(new OnClosing(action: { send(["press", "close"]) }))
        KeyboardFocusManager.currentKeyboardFocusManager.addKeyEventDispatcher(this)
    }

    // What Python calls.

    /** `key` is a letter, or "" for none. */
    void addButton(String action, String label, String key, String tip) {
        SwingUtilities.invokeAndWait {
            def button = new JButton(key ? "$label ($key)" : label)
            button.name = action
            button.toolTipText = tip
            button.focusable = false
            button.margin = new java.awt.Insets(2, 2, 2, 2)
            button.addActionListener({ send(["press", action]) } as ActionListener)
            buttons.add(button)
            if (key) actionOfKey[key.codePointAt(0)] = action
        }
    }

    /** Takes clicks from these windows, and comes to the front. */
    void watch(ImagePlus outlines, ImagePlus labels) {
        SwingUtilities.invokeAndWait {
            images.each { it.canvas?.removeMouseListener(this) }
            images = [outlines, labels]
            images.each { it.canvas.addMouseListener(this) }
            if (!frame.visible) {
                def screen = GraphicsEnvironment.localGraphicsEnvironment.maximumWindowBounds
                int width = Math.max(380, buttons.preferredSize.@width + 24)
                int height = Math.min(560, screen.@height - 120)
                frame.setBounds(screen.@x + screen.@width - width, screen.@y + 115, width, height)
            }
            frame.visible = true
            frame.toFront()
        }
        wasPainted()
    }

    /** Whether the label image has changed since this was last asked. */
    boolean wasPainted() {
        def stack = images[1].getImageStack()
        def before = checksums
        checksums = (1..stack.size()).collect { Arrays.hashCode(stack.getPixels(it)) }
        checksums != before
    }

    /** `cells` is a table with tabs between its columns. Each row begins with a label and a status. */
    void setCells(String cells, String totals) {
        def lines = cells.readLines().collect { it.split("\t", -1) }
        def rows = lines.drop(1).collect { row ->
            new Vector((0..<row.length).collect { it == 1 ? row[it] : row[it] ? new BigDecimal(row[it]) : null })
        }
        quietly {
            def model = table.model
            if (model.columnCount != lines[0].length) model.setColumnIdentifiers(lines[0] as Object[])
            table.columnModel.getColumn(0).maxWidth = 60
            table.clearSelection()
            model.dataVector.clear()
            model.dataVector.addAll(rows)
            model.fireTableDataChanged()
            summary.text = totals
        }
    }

    /** Shows the row of a cell, or of none for 0. */
    void select(Integer label) {
        quietly {
            int row = (0..<table.rowCount).findIndexOf { table.getValueAt(it, 0) == label }
            table.clearSelection()
            if (row >= 0) table.changeSelection(row, 0, false, false)
        }
    }

    /** Renews an open table window. ResultsTable.show would raise it, and take the keys. */
    void refill(String title, ResultsTable results) {
        def panel = WindowManager.getWindow(title)?.textPanel
        if (panel == null) return
        panel.setColumnHeadings(results.columnHeadings)
        panel.setResultsTable(results)
        results.size().times { panel.appendWithoutUpdate(results.getRowAsString(it)) }
        panel.updateDisplay()
        panel.scrollToTop()
    }

    void setTotals(String totals) {
        quietly { summary.text = totals }
    }

    /** Brings a place into view in both images. `z` counts from 1. */
    void reveal(Integer z, Integer y, Integer x) {
        quietly {
            for (image in images) {
                image.setZ(z)
                def part = new java.awt.Rectangle(image.canvas.srcRect)
                if (part.contains(x, y)) continue
                part.setLocation(
                    Math.max(0, Math.min(x - (part.@width >> 1), image.width - part.@width)),
                    Math.max(0, Math.min(y - (part.@height >> 1), image.height - part.@height)))
                image.canvas.sourceRect = part
                image.draw()
            }
        }
    }

    void say(String text, Boolean isProblem) {
        quietly {
            hint.text = text
            hint.foreground = isProblem ? new Color(0xB00020) : summary.foreground
        }
    }

    void close() {
        quietly {
            KeyboardFocusManager.currentKeyboardFocusManager.removeKeyEventDispatcher(this)
            images.each { it.canvas?.removeMouseListener(this) }
            frame.dispose()
        }
        worker.shutdown()
    }

    // What the user does.

    /** A click on a row shows its cell, even if that is selected already. */
    @Override
    void mouseReleased(MouseEvent click) {
        if (click.source == table) sendRow()
    }

    @Override
    void mouseClicked(MouseEvent click) {
        if (click.source == table || !SwingUtilities.isLeftMouseButton(click)) return
        if (click.clickCount > 1 && lastEvent == "click") return // half of a double click
        if (IJ.toolName in ["zoom", "hand"] || IJ.spaceBarDown()) return
        def canvas = click.source
        send(["click", canvas.image.getZ() - 1, canvas.offScreenY(click.y), canvas.offScreenX(click.x)])
    }

    @Override
    boolean dispatchKeyEvent(KeyEvent key) {
        def window = KeyboardFocusManager.currentKeyboardFocusManager.focusedWindow
        boolean isOurs = window != null && (window == frame || window in images*.window)
        String action = actionOfKey[key.keyCode]
        if (!isOurs || !action || key.modifiersEx != 0) return false
        if (key.getID() == KeyEvent.KEY_PRESSED) send(["press", action])
        true
    }

    boolean isChosenByKey() {
        !isUpdating && java.awt.EventQueue.currentEvent instanceof KeyEvent
    }

    void sendRow() {
        if (table.selectedRow >= 0) send(["row", table.getValueAt(table.selectedRow, 0) as int])
    }

    /** Python works on one event at a time, in order, and never on the thread that draws. */
    void send(List event) {
        if (worker.isShutdown()) return
        lastEvent = event[0]
        worker.execute {
            String error = python.call(event)
            if (!error) return
            IJ.error("EvoSeg", error)
            close()
        }
    }

    void quietly(Closure change) {
        SwingUtilities.invokeAndWait {
            isUpdating = true
            try {
                change()
            } finally {
                isUpdating = false
            }
        }
    }
}

class Cells extends DefaultTableModel {
    @Override
    boolean isCellEditable(int row, int column) { false }

    @Override
    Class getColumnClass(int column) { column == 1 ? String : BigDecimal }
}

class MarkDoubtful extends DefaultTableCellRenderer {
    @Override
    Component getTableCellRendererComponent(JTable table, Object value, boolean selected, boolean focus, int row, int column) {
        boolean isDoubtful = table.getValueAt(row, 1) == "doubtful"
        setBackground(isDoubtful ? new Color(0xFFD9D0) : null)
        setForeground(isDoubtful ? Color.BLACK : null)
        setHorizontalAlignment(column == 1 ? CENTER : RIGHT)
        super.getTableCellRendererComponent(table, value, selected, false, row, column)
    }
}

class OnClosing extends WindowAdapter {
    Closure action

    @Override
    void windowClosing(WindowEvent event) { action.call() }
}
