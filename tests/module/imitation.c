// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * For tests only: gives QEMU's "edu" devices the outward shape of NVIDIA's driver. It has a node
 * for each GPU, numbered against the bus order, and a shared control node; threaded interrupts that
 * exist while a GPU is open; and kernel threads whose names tell no GPU.
 *
 * All time is burnt under a function whose name tells the truth that a profile is held against.
 */
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "requests.h"

#define MAJOR_NUMBER 195
#define CONTROL_MINOR 255
#define GPU_COUNT 2
#define FIRST_SLOT 0x0a

#define EDU_RAISE 0x60
#define EDU_ACKNOWLEDGE 0x64

struct gpu {
	struct pci_dev *pci;
	void __iomem *registers;
	int minor, users;
	unsigned long burn_us;
	struct work_struct work;
	struct task_struct *thread;
	struct completion thread_wanted, thread_done, interrupt_done;
	struct proc_dir_entry *folder;
};

static struct gpu gpus[GPU_COUNT];
static struct proc_dir_entry *driver_folder, *gpus_folder;
static DEFINE_MUTEX(users_lock);

static noinline void burn(unsigned long us)
{
	u64 until = ktime_get_ns() + 1000 * us;

	while (ktime_get_ns() < until)
		for (volatile int i = 0; i < 1000; i++)
			continue;
}

static noinline void for_minor_0(unsigned long us)
{
	burn(us);
}

static noinline void for_minor_1(unsigned long us)
{
	burn(us);
}

static noinline void for_no_gpu(unsigned long us)
{
	burn(us);
}

static void burn_for(const struct gpu *gpu, unsigned long us)
{
	(!gpu ? for_no_gpu : gpu->minor ? for_minor_1 : for_minor_0)(us);
}

static void gpu_work(struct work_struct *work)
{
	struct gpu *gpu = container_of(work, struct gpu, work);

	burn_for(gpu, gpu->burn_us);
}

static irqreturn_t handle_interrupt(int irq, void *context)
{
	struct gpu *gpu = context;

	writel(1, gpu->registers + EDU_ACKNOWLEDGE);
	schedule_work(&gpu->work);
	return IRQ_WAKE_THREAD;
}

static irqreturn_t interrupt_thread(int irq, void *context)
{
	struct gpu *gpu = context;

	burn_for(gpu, gpu->burn_us);
	complete(&gpu->interrupt_done);
	return IRQ_HANDLED;
}

static int queue_thread(void *context)
{
	struct gpu *gpu = context;

	while (!kthread_should_stop()) {
		if (wait_for_completion_interruptible_timeout(&gpu->thread_wanted, HZ / 10) <= 0)
			continue;
		burn_for(gpu, gpu->burn_us);
		complete(&gpu->thread_done);
	}
	return 0;
}

static void timer_work(struct work_struct *work)
{
	burn_for(NULL, 2000);
}

static DECLARE_WORK(work_of_timer, timer_work);

static void timer_fired(struct timer_list *timer)
{
	burn_for(NULL, 2000);
	schedule_work(&work_of_timer);
}

static DEFINE_TIMER(timer, timer_fired);

static long gpu_ioctl(struct file *file, unsigned int request, unsigned long us)
{
	struct gpu *gpu = file->private_data;

	if (request == REQUEST_BURN_WITH_TIMER)
		mod_timer(&timer, jiffies + 1);
	if (request == REQUEST_BURN || request == REQUEST_BURN_WITH_TIMER) {
		burn_for(gpu, us);
		cond_resched();
		return 0;
	}
	if (request == REQUEST_SLEEP)
		return msleep_interruptible(us / 1000) ? -EINTR : 0;
	if (!gpu)
		return -ENOTTY;
	gpu->burn_us = us;
	if (request == REQUEST_INTERRUPT) {
		writel(1, gpu->registers + EDU_RAISE);
		wait_for_completion(&gpu->interrupt_done);
	} else if (request == REQUEST_WORK) {
		schedule_work(&gpu->work);
	} else {
		complete(&gpu->thread_wanted);
		wait_for_completion(&gpu->thread_done);
	}
	flush_work(&gpu->work);
	return 0;
}

static vm_fault_t gpu_fault(struct vm_fault *fault)
{
	burn_for(fault->vma->vm_file->private_data, 2000);
	fault->page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	return fault->page ? 0 : VM_FAULT_OOM;
}

static int gpu_mmap(struct file *file, struct vm_area_struct *area)
{
	static const struct vm_operations_struct operations = { .fault = gpu_fault };

	/* The caller's mmap lock is held here. */
	if (area->vm_pgoff == STALLING_PAGE)
		return schedule_timeout_killable(MAX_SCHEDULE_TIMEOUT) ? -EINTR : 0;
	burn_for(file->private_data, 2000);
	area->vm_ops = &operations;
	return 0;
}

static int gpu_open(struct inode *inode, struct file *file)
{
	struct gpu *gpu = iminor(inode) < GPU_COUNT ? &gpus[iminor(inode)] : NULL;
	int rc = 0;

	file->private_data = gpu;
	if (!gpu || !gpu->pci)
		return iminor(inode) == CONTROL_MINOR ? 0 : -ENODEV;
	mutex_lock(&users_lock);
	if (!gpu->users && pci_alloc_irq_vectors(gpu->pci, 1, 1, PCI_IRQ_MSI) < 1)
		rc = -ENOSPC;
	else if (!gpu->users)
		rc = request_threaded_irq(pci_irq_vector(gpu->pci, 0), handle_interrupt,
					  interrupt_thread, 0, "nvidia", gpu);
	gpu->users += !rc;
	mutex_unlock(&users_lock);
	return rc;
}

static int gpu_release(struct inode *inode, struct file *file)
{
	struct gpu *gpu = file->private_data;

	mutex_lock(&users_lock);
	if (gpu && !--gpu->users) {
		free_irq(pci_irq_vector(gpu->pci, 0), gpu);
		pci_free_irq_vectors(gpu->pci);
	}
	mutex_unlock(&users_lock);
	return 0;
}

/* NVIDIA has none. As in a DRM driver, it tells of a client that keeps minor 1 a quarter busy. */
static void gpu_fdinfo(struct seq_file *out, struct file *file)
{
	const struct gpu *gpu = file->private_data;

	if (gpu && gpu->minor == 1)
		seq_printf(out,
			   "drm-driver:\tnvidia\ndrm-client-id:\t1\ndrm-engine-gfx:\t%llu ns\n",
			   ktime_get_ns() / 4);
}

static const struct file_operations file_operations = {
	.owner = THIS_MODULE,
	.open = gpu_open,
	.release = gpu_release,
	.unlocked_ioctl = gpu_ioctl,
	.mmap = gpu_mmap,
	.show_fdinfo = gpu_fdinfo,
};

static int show_information(struct seq_file *out, void *unused)
{
	const struct gpu *gpu = out->private;

	seq_printf(out, "Model: \t\t NVIDIA Imitation\nBus Location: \t %s\nDevice Minor: \t %d\n",
		   pci_name(gpu->pci), gpu->minor);
	return 0;
}

static int probe(struct pci_dev *pci, const struct pci_device_id *id)
{
	int minor = PCI_SLOT(pci->devfn) == FIRST_SLOT;
	struct gpu *gpu = &gpus[minor];

	if (pcim_enable_device(pci))
		return -EIO;
	pci_set_master(pci);
	*gpu = (struct gpu){ pci, pcim_iomap(pci, 0, 0), minor };
	INIT_WORK(&gpu->work, gpu_work);
	init_completion(&gpu->thread_wanted);
	init_completion(&gpu->thread_done);
	init_completion(&gpu->interrupt_done);
	gpu->thread = kthread_run(queue_thread, gpu, "%s", minor ? "nv_queue" : "UVM GPU1 BH");
	gpu->folder = proc_mkdir(pci_name(pci), gpus_folder);
	proc_create_single_data("information", 0444, gpu->folder, show_information, gpu);
	pci_set_drvdata(pci, gpu);
	return 0;
}

static void remove(struct pci_dev *pci)
{
	struct gpu *gpu = pci_get_drvdata(pci);

	proc_remove(gpu->folder);
	kthread_stop(gpu->thread);
	gpu->pci = NULL;
}

static const struct pci_device_id ids[] = { { PCI_DEVICE(0x1234, 0x11e8) }, {} };
static struct pci_driver driver = {
	.name = "nvidia",
	.id_table = ids,
	.probe = probe,
	.remove = remove,
};

static int __init begin(void)
{
	driver_folder = proc_mkdir("driver/nvidia", NULL);
	gpus_folder = proc_mkdir("gpus", driver_folder);
	return register_chrdev(MAJOR_NUMBER, "nvidia", &file_operations)
		       ?: pci_register_driver(&driver);
}

module_init(begin);
MODULE_LICENSE("Dual MIT/GPL");
